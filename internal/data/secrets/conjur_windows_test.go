package secrets

import (
	"crypto/rand"
	"errors"
	"slices"
	"testing"
	"unsafe"

	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/registry"
)

func TestConjurRegistry(t *testing.T) {
	path := `Software\MusterTest` + rand.Text()
	p := &profile{}
	if got := readConjurKey(p, registry.CURRENT_USER, path, "here"); got != (conjurHost{place: "here"}) {
		t.Errorf("without the key: %+v", got)
	}
	key, _, err := registry.CreateKey(registry.CURRENT_USER, path, registry.ALL_ACCESS)
	if err != nil {
		t.Fatal(err)
	}
	defer registry.DeleteKey(registry.CURRENT_USER, path) //nolint:errcheck // Only tidying.
	defer key.Close()
	t.Setenv("CONJUR_TEST_DIR", `C:\conjur`)
	if err := errors.Join(key.SetStringValue("ApplianceUrl", "https://conjur.example.com "),
		key.SetDWordValue("Version", 5),
		key.SetExpandStringValue("CertFile", `%CONJUR_TEST_DIR%\ca.pem`),
		key.SetStringsValue("SslCertificate", []string{"one", "two"})); err != nil {
		t.Fatal(err)
	}
	want := conjurHost{
		place:       "here",
		URL:         "https://conjur.example.com",
		Version:     "5",
		CertFile:    `C:\conjur\ca.pem`,
		Certificate: "one\ntwo",
	}
	if got := readConjurKey(p, registry.CURRENT_USER, path, "here"); got != want || len(p.problems) > 0 {
		t.Errorf("got %+v, %q", got, p.problems)
	}
}

func TestConjurCredentialManager(t *testing.T) {
	const persistOnThisMachine = 2
	want := storedLogin{target: "https://" + rand.Text() + ".example.com", login: "host/win01", key: "k3y"}
	blob := []byte("k\x003\x00y\x00")
	written := credential{
		kind: genericCredential, persist: persistOnThisMachine, blob: &blob[0], blobSize: uint32(len(blob)),
		target: windows.StringToUTF16Ptr(want.target), user: windows.StringToUTF16Ptr(want.login),
	}
	api := windows.NewLazySystemDLL("advapi32.dll")
	if ok, _, err := api.NewProc("CredWriteW").Call(uintptr(unsafe.Pointer(&written)), 0); ok == 0 {
		t.Fatal(err)
	}
	defer api.NewProc("CredDeleteW").Call(uintptr(unsafe.Pointer(written.target)), genericCredential,
		0) //nolint:errcheck // Only tidying.
	p := &profile{}
	if got, _ := systemConjurLogins(p); !slices.Contains(got, want) || len(p.problems) > 0 {
		t.Errorf("%s is not among the %d found; %q", want.target, len(got), p.problems)
	}
}
