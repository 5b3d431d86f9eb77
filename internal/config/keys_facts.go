package config

func factsKeys() []Key {
	return nil
}
