package config

import (
	"io/fs"
	"strconv"
	"time"
)

// A Key names a declared setting. Its type says what form the value has, and
// the type's Get method returns the value, or else the default, or else zero.
// Get needs no error, because Load stores no value that it could not convert.
//
// Keys are the constants of this package, or come from a family such as
// [Member] or [Profile]. Reading a key that has no declaration panics.
type Key interface {
	// Name is the key as it is written in a file.
	Name() string
	kind() kind
}

// The types of key, by what they hold.
type (
	Text       string // Any text.
	Command    string // A command line, with its quotes kept for the reader to split by.
	Choice     string // One of the declared choices, in lower case.
	Bool       string // True or false.
	Int        string // A whole number that is not negative.
	Port       string // A number from 0 to 65535.
	Size       string // A number of bytes.
	Duration   string // A length of time.
	Mode       string // A file's permissions.
	List       string // Items separated by commas.
	Path       string // A path, which is read as an absolute one.
	Paths      string // Paths separated as the system's PATH is.
	CommaPaths string // Paths separated by commas.
	BoolOrPath string // True or false, or a path, which counts as true.
)

func (k Text) Get(c *Config) string            { return c.Text(k) }
func (k Command) Get(c *Config) string         { return c.Text(k) }
func (k Choice) Get(c *Config) string          { return c.Text(k) }
func (k Bool) Get(c *Config) bool              { return orZero(ParseBool(c.Text(k))) }
func (k Int) Get(c *Config) int                { return orZero(strconv.Atoi(c.Text(k))) }
func (k Port) Get(c *Config) int               { return orZero(strconv.Atoi(c.Text(k))) }
func (k Size) Get(c *Config) int64             { return orZero(parseSize(c.Text(k))) }
func (k Duration) Get(c *Config) time.Duration { return orZero(ParseDuration(c.Text(k))) }
func (k Mode) Get(c *Config) fs.FileMode       { return orZero(parseMode(c.Text(k))) }
func (k List) Get(c *Config) []string          { return c.list(k) }
func (k Path) Get(c *Config) string            { return c.Text(k) }
func (k Paths) Get(c *Config) []string         { return c.list(k) }
func (k CommaPaths) Get(c *Config) []string    { return c.list(k) }

// Get returns an empty path if the value is a boolean.
func (k BoolOrPath) Get(c *Config) (on bool, path string) {
	text := c.Text(k)
	if kindBoolOrPath.holdsPath(text) {
		return text != "", text
	}
	return orZero(ParseBool(text)), ""
}

func (k Text) Name() string       { return string(k) }
func (k Command) Name() string    { return string(k) }
func (k Choice) Name() string     { return string(k) }
func (k Bool) Name() string       { return string(k) }
func (k Int) Name() string        { return string(k) }
func (k Port) Name() string       { return string(k) }
func (k Size) Name() string       { return string(k) }
func (k Duration) Name() string   { return string(k) }
func (k Mode) Name() string       { return string(k) }
func (k List) Name() string       { return string(k) }
func (k Path) Name() string       { return string(k) }
func (k Paths) Name() string      { return string(k) }
func (k CommaPaths) Name() string { return string(k) }
func (k BoolOrPath) Name() string { return string(k) }

func (Text) kind() kind       { return kindText }
func (Command) kind() kind    { return kindCommand }
func (Choice) kind() kind     { return kindChoice }
func (Bool) kind() kind       { return kindBool }
func (Int) kind() kind        { return kindInt }
func (Port) kind() kind       { return kindPort }
func (Size) kind() kind       { return kindSize }
func (Duration) kind() kind   { return kindDuration }
func (Mode) kind() kind       { return kindMode }
func (List) kind() kind       { return kindList }
func (Path) kind() kind       { return kindPath }
func (Paths) kind() kind      { return kindPaths }
func (CommaPaths) kind() kind { return kindCommaPaths }
func (BoolOrPath) kind() kind { return kindBoolOrPath }

// orZero drops a parser's error. Load has validated every value, so the error can only
// mean that the key has none.
func orZero[T any](value T, _ error) T { return value }
