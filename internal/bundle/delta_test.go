package bundle

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"example.org/muster/internal/testkit/pkitest"
)

// expectDelta checks that the delta makes after from before, and returns its size.
func expectDelta(t *testing.T, before, after Content) int {
	t.Helper()
	base, packed := pkitest.Must(before.Pack()), pkitest.Must(after.Pack())
	delta := pkitest.Must(Delta(base, packed))
	got, err := ApplyDelta(bytes.NewReader(base), delta, int64(len(packed)))
	if err != nil || !bytes.Equal(got, packed) {
		t.Fatalf("from %.200q the delta makes %.200q (%v), want %.200q", base, got, err, packed)
	}
	return len(delta)
}

func TestADeltaMakesAnyBundleFromAnyOther(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	content := func() (c Content) {
		for _, path := range []string{"agents/a", "data/a", "data/b", "modules/a/b"} {
			data := make([]byte, random.IntN(5))
			for i := range data {
				data[i] = byte(random.IntN(2))
			}
			if random.IntN(4) > 0 {
				c = append(c, File{path, random.IntN(4) == 0, data})
			}
		}
		return c
	}
	for range 5000 {
		expectDelta(t, content(), content())
	}
}

func TestADeltaHoldsOnlyWhatChanged(t *testing.T) {
	large := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large) // It never fails.
	small, module := File{Path: "data/a", Data: []byte("a: 1\n")}, File{Path: "modules/large", Data: large}
	edited := File{Path: module.Path, Data: slices.Concat(large[:1000], []byte("edit"), large[1001:])}
	for name, after := range map[string]Content{
		"no change":      {small, module},
		"a new file":     {small, {Path: "data/b", Data: []byte("b: 1\n")}, module},
		"a removed file": {module},
		"an edit":        {small, edited},
		"a new mode":     {small, {module.Path, true, large}},
	} {
		if size := expectDelta(t, Content{small, module}, after); size > 100 {
			t.Errorf("the delta for %s has %d bytes", name, size)
		}
	}
}

func FuzzApplyDelta(f *testing.F) {
	base := pkitest.Must(Content{{Path: "data/a", Data: []byte("one")}}.Pack())
	packed := pkitest.Must(Content{{Path: "data/a", Data: []byte("once")}}.Pack())
	delta := pkitest.Must(Delta(base, packed))
	for _, seed := range [][]byte{delta, delta[:len(delta)-1], slices.Concat(delta, delta), bytes.Repeat([]byte{0xff}, 12)} {
		f.Add(seed, uint16(len(packed)))
	}
	f.Fuzz(func(t *testing.T, delta []byte, size uint16) {
		got, err := ApplyDelta(bytes.NewReader(base), delta, int64(size))
		if err == nil && len(got) != int(size) {
			t.Errorf("the result has %d bytes, want %d", len(got), size)
		}
	})
}

func TestOnlyIntactFilesAreSharedWithAnEarlierBundle(t *testing.T) {
	data := bytes.Repeat([]byte("x"), 100_000)
	content := Content{{"data/altered", false, data}, {"data/exposed", false, data}, {"data/intact", true, data}}
	earlier, dir := filepath.Join(t.TempDir(), "1"), filepath.Join(t.TempDir(), "2")
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	must(content.Write(earlier))
	must(os.WriteFile(filepath.Join(earlier, "data/altered"), slices.Concat(data[1:], []byte("y")), 0o600))
	must(os.Chmod(filepath.Join(earlier, "data/exposed"), 0o666))
	must(content.WriteBeside(dir, earlier))
	for _, f := range content {
		stat := func(dir string) os.FileInfo { return pkitest.Must(os.Stat(filepath.Join(dir, f.Path))) }
		want := f.Path == "data/intact" && runtime.GOOS != "windows"
		if shared := os.SameFile(stat(earlier), stat(dir)); shared != want {
			t.Errorf("%s: shared is %v", f.Path, shared)
		}
	}
	must(os.RemoveAll(earlier))
	if !content.IsWrittenIn(dir) {
		t.Error("the new directory lacks the bundle's files")
	}
}
