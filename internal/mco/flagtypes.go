package mco

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"example.org/muster/client"
	"example.org/muster/internal/config"
)

// A durationFlag takes a number of seconds, as MCollective does, or a duration with units.
type durationFlag struct{ value *time.Duration }

func (f durationFlag) Type() string { return "TIME" }

func (f durationFlag) String() string {
	if *f.value == 0 {
		return ""
	}
	return f.value.String()
}

func (f durationFlag) Set(text string) (err error) {
	*f.value, err = config.ParseDuration(text)
	return err
}

// An amountFlag takes N or N%.
type amountFlag struct{ value *client.Amount }

func (f amountFlag) Type() string { return "N|N%" }

func (f amountFlag) String() string { return f.value.String() }

func (f amountFlag) Set(text string) (err error) {
	*f.value, err = client.ParseAmount(text)
	return err
}

// A wordFlag takes text that is not empty. An unset shell variable would otherwise make --nodes or
// --lock act as if it had not been given.
type wordFlag struct{ value *string }

func (f wordFlag) Type() string { return "NAME" }

func (f wordFlag) String() string { return *f.value }

func (f wordFlag) Set(text string) error {
	*f.value = text
	if strings.TrimSpace(text) == "" {
		return errors.New("it is empty")
	}
	return nil
}

// setCount returns a flag parser that stores a whole number in n.
func setCount(n *int) func(string) error {
	return func(text string) error {
		count, err := strconv.ParseUint(text, 10, 31)
		*n = int(count)
		if err != nil {
			return errors.New("must be a whole number")
		}
		return nil
	}
}
