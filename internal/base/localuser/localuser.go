// Package localuser names the user who runs this process.
package localuser

import (
	"fmt"
	"os/user"
	"strings"
)

// Name returns the login name, without a Windows domain.
func Name() (string, error) {
	u, err := user.Current()
	if err != nil {
		return "", fmt.Errorf("finding the local user's name: %w", err)
	}
	return u.Username[strings.LastIndexByte(u.Username, '\\')+1:], nil
}
