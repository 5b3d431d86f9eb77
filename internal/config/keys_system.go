package config

func systemKeys() []Key {
	return nil
}
