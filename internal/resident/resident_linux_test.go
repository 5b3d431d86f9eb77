package resident

import (
	"fmt"
	"slices"
	"testing"
)

func TestOnlyUnchangedReadOnlyPagesOfTheExecutable(t *testing.T) {
	entry := func(span, mode, file string, anonymous, swap int) string {
		return fmt.Sprintf("%s %s 00000000 fe:00 1   %s\nAnonymous: %d kB\nSwap: %d kB\nVmFlags: rd\n", span, mode, file, anonymous, swap)
	}
	smaps := entry("1000-2000", "r-xp", "/bin/mcod", 0, 0) + entry("2000-3000", "r--p", "/bin/mcod", 4, 0) +
		entry("3000-4000", "r--p", "/bin/mcod", 0, 4) + entry("4000-5000", "rw-p", "/bin/mcod", 0, 0) + entry("5000-6000", "r--p", "/usr/bin/mcod", 0, 0)
	if got := pristine(smaps, "/bin/mcod"); !slices.Equal(got, []mapping{{0x1000, 0x2000}}) {
		t.Errorf("got %x", got)
	}
}
