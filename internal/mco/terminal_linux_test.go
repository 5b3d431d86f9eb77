package mco

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestAFailingDiskIsNotAHangUp(t *testing.T) {
	// This is a regular file, and writing at its start fails as a broken disk does.
	disk, err := os.OpenFile("/proc/self/mem", os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer disk.Close()
	stdout, _ := newStreams(disk, os.Stderr, os.Getenv)
	_, _ = stdout.Write([]byte("text"))
	if err := stdout.failure(); !errors.Is(err, syscall.EIO) {
		t.Errorf("the failure is %v", err)
	}
}

func TestAClosedPipeIsNotReported(t *testing.T) {
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	reader.Close()
	log, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	var a app
	a.stdout, a.stderr = newStreams(writer, log, os.Getenv)
	_, err = a.stdout.Write([]byte("text"))
	if !errors.Is(err, syscall.EPIPE) {
		t.Fatalf("the write gave %v", err)
	}
	a.printError(nil, err)
	if a.stderr.used() {
		t.Error("an error was printed")
	}
}
