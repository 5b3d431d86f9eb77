package config

func trustKeys() []Key {
	return nil
}
