package layers

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// CheckKey reports why Get would refuse a key on any node, or nil.
func CheckKey(key string) error {
	_, err := splitKey(key)
	return err
}

func splitKey(key string) ([]string, error) {
	if len(key) > MaxKeyLength {
		return nil, fmt.Errorf("a key is longer than the limit of %d bytes", MaxKeyLength)
	}
	separator := "."
	if strings.Contains(key, ":") {
		// A final colon lets a key of one step hold dots.
		separator, key = ":", strings.TrimSuffix(key, ":")
	}
	path := strings.Split(key, separator)
	if slices.Contains(path, "") {
		return nil, errors.New("a key is a path such as ntp.servers or ntp:servers, with no empty step")
	}
	return path, nil
}

func joinKey(path []string) string {
	switch {
	case !slices.ContainsFunc(path, func(step string) bool { return strings.Contains(step, ".") }):
		return strings.Join(path, ".")
	case len(path) == 1:
		return path[0] + ":"
	}
	return strings.Join(path, ":")
}
