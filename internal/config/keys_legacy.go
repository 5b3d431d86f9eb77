package config

func legacyKeys() []Key {
	return nil
}
