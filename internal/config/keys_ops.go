package config

func opsKeys() []Key {
	return nil
}
