package config

func brokerKeys() []Key {
	return nil
}
