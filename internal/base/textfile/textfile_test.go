package textfile

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestReadFromGivesCleanText(t *testing.T) {
	for name, saved := range map[string]string{
		"clean":    "a\nü\n",
		"crlf":     "a\r\nü\r\n",
		"bom":      "\ufeffa\nü\n",
		"utf-16le": "\xff\xfea\x00\r\x00\n\x00\xfc\x00\n\x00",
	} {
		got, err := ReadFrom(strings.NewReader(saved))
		if err != nil || string(got) != "a\nü\n" {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestLimit(t *testing.T) {
	if _, err := ReadFrom(strings.NewReader(strings.Repeat("x", MaxSize))); err != nil {
		t.Errorf("at the limit: %v", err)
	}
	if _, err := ReadFrom(strings.NewReader(strings.Repeat("x", MaxSize+1))); !errors.Is(err, ErrTooLarge) {
		t.Errorf("past the limit: %v", err)
	}
}

func TestStampSeesChanges(t *testing.T) {
	path := filepath.Join(t.TempDir(), "f")
	stamps := []Stamp{Stat(path)}
	for _, text := range []string{"one", "three"} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		stamps = append(stamps, Stat(path))
	}
	for i, a := range stamps {
		for j, b := range stamps {
			if a.Same(b) != (i == j) {
				t.Errorf("stamps %d and %d: Same = %v", i, j, a.Same(b))
			}
		}
	}
}
