package config

func secretsKeys() []Key {
	return nil
}
