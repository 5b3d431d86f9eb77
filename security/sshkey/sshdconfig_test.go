package sshkey

import (
	"path/filepath"
	"slices"
	"testing"

	"example.org/muster/internal/testkit/pkitest"
)

func TestAnIncludeMayStartAtProgramData(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("ProgramData", dir)
	pkitest.Write(t, filepath.Join(dir, "more.conf"), "RevokedKeys __PROGRAMDATA__/revoked")
	main := pkitest.Write(t, filepath.Join(dir, "ssh", "sshd_config"), "Include __PROGRAMDATA__/*.conf")
	sshd, err := readSSHDConfig(main)
	if err != nil || !slices.Equal(sshd.revokedKeys, []string{dir + "/revoked"}) {
		t.Errorf("the revoked keys are in %q: %v", sshd.revokedKeys, err)
	}
}
