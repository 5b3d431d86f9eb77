package config

func servicesKeys() []Key {
	return nil
}
