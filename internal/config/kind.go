package config

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.org/muster/internal/base/suggest"
)

// A kind is the form of a value. There is one for each type of [Key].
type kind uint8

const (
	kindText kind = iota
	kindCommand
	kindChoice
	kindBool
	kindInt
	kindPort
	kindSize
	kindDuration
	kindMode
	kindList
	kindPath
	kindPaths
	kindCommaPaths
	kindBoolOrPath
)

func (k kind) isList() bool { return k == kindList || k == kindPaths || k == kindCommaPaths }
func (k kind) isPath() bool { return k == kindPath || k == kindPaths || k == kindCommaPaths }

// holdsPath reports whether a value of this kind names files.
func (k kind) holdsPath(value string) bool {
	if k != kindBoolOrPath {
		return k.isPath()
	}
	_, err := ParseBool(value)
	return err != nil
}

// split returns the items of a value: one, unless the kind is a list.
func (k kind) split(text string) []string {
	separator := ","
	switch {
	case text == "":
		return nil
	case !k.isList():
		return []string{text}
	case k == kindPaths:
		separator = string(filepath.ListSeparator)
	}
	var items []string
	for item := range strings.SplitSeq(text, separator) {
		item = strings.TrimSpace(item)
		if item != "" {
			items = append(items, item)
		}
	}
	return items
}

// validate says what is wrong with one item of the key's value.
func (k *declaration) validate(item string) (err error) {
	switch k.Key.kind() {
	case kindChoice:
		if !slices.Contains(k.Choices, item) {
			err = fmt.Errorf("must be one of %s%s", strings.Join(k.Choices, ", "), suggest.Hint(item, k.Choices))
		}
	case kindBool:
		_, err = ParseBool(item)
	case kindInt:
		if _, bad := strconv.ParseUint(item, 10, 31); bad != nil {
			err = errors.New("must be a whole number from 0 to 2147483647")
		}
	case kindPort:
		if _, bad := strconv.ParseUint(item, 10, 16); bad != nil {
			err = errors.New("must be a port number, up to 65535")
		}
	case kindSize:
		_, err = parseSize(item)
	case kindDuration:
		_, err = ParseDuration(item)
	case kindMode:
		_, err = parseMode(item)
	}
	if err == nil && k.Check != nil {
		err = k.Check(item)
	}
	return err
}

// ParseBool reads a boolean in any of MCollective's spellings, or on or off.
func ParseBool(s string) (bool, error) {
	switch strings.ToLower(s) {
	case "1", "yes", "true", "y", "t", "on":
		return true, nil
	case "0", "no", "false", "n", "f", "off":
		return false, nil
	}
	return false, errors.New("must be true or false (or 1, 0, yes, no)")
}

// ParseDuration reads a number of seconds, such as 90 or 0.5, or a time with
// units, such as 500ms, 1h30m or 7d. It refuses negative times.
func ParseDuration(s string) (time.Duration, error) {
	bad := errors.New("must be a number of seconds, or a time such as 30s, 15m, 2h or 7d")
	words := strings.Fields(strings.ToLower(s))
	for i := 1; i < len(words); i++ {
		// "1h 30m" and "5 m" are times, but "1 0" is not 10.
		if last, next := words[i-1][len(words[i-1])-1], words[i][0]; last <= '9' && next <= '9' {
			return 0, bad
		}
	}
	s = strings.Join(words, "")
	if s == "" || strings.ContainsAny(s, "+-") {
		return 0, bad
	}
	if strings.Trim(s, "0123456789.") == "" {
		s += "s"
	}
	var days time.Duration
	if count, rest, found := strings.Cut(s, "d"); found {
		hours, err := time.ParseDuration(count + "h")
		if err != nil || strings.Trim(count, "0123456789.") != "" || hours > math.MaxInt64/24 {
			return 0, bad
		}
		days, s = 24*hours, rest
		if s == "" {
			return days, nil
		}
	}
	d, err := time.ParseDuration(s)
	if err != nil || d > math.MaxInt64-days {
		return 0, bad
	}
	return days + d, nil
}

func parseSize(s string) (int64, error) {
	digits := strings.TrimRight(strings.ToUpper(s), "KMGTIB ")
	unit := strings.TrimSpace(strings.ToUpper(s)[len(digits):])
	power := slices.IndexFunc([]string{"", "K", "M", "G", "T"}, func(prefix string) bool {
		return unit == prefix || unit == prefix+"B" || prefix != "" && unit == prefix+"IB"
	})
	n, err := strconv.ParseUint(digits, 10, 63)
	if err != nil || power < 0 || n > math.MaxInt64>>(10*power) {
		return 0, errors.New("must be a number of bytes, or a size such as 512K, 2M or 1G")
	}
	return int64(n) << (10 * power), nil
}

func parseMode(s string) (fs.FileMode, error) {
	n, err := strconv.ParseUint(s, 8, 9)
	if err != nil {
		return 0, errors.New("must be permissions in octal, such as 0640")
	}
	return fs.FileMode(n), nil
}
