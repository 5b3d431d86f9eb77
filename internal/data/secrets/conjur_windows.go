package secrets

import (
	"errors"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/registry"
	"golang.org/x/text/encoding/unicode"
)

func systemConjurHost(p *profile) conjurHost {
	const path = `Software\CyberArk\Conjur`
	return readConjurKey(p, registry.LOCAL_MACHINE, path, `HKLM\`+path)
}

func readConjurKey(p *profile, root registry.Key, path, place string) conjurHost {
	host := conjurHost{place: place}
	key, err := registry.OpenKey(root, path, registry.QUERY_VALUE|registry.WOW64_64KEY)
	if err != nil {
		if !errors.Is(err, registry.ErrNotExist) {
			p.problem("%s: %v", place, err)
		}
		return host
	}
	defer key.Close()
	text := func(name string) string {
		value, kind, err := key.GetStringValue(name)
		switch kind {
		case registry.EXPAND_SZ:
			value, err = registry.ExpandString(value)
		case registry.MULTI_SZ:
			var lines []string
			lines, _, err = key.GetStringsValue(name)
			value = strings.Join(lines, "\n")
		case registry.DWORD:
			var n uint64
			n, _, err = key.GetIntegerValue(name)
			value = strconv.FormatUint(n, 10)
		}
		if err != nil && !errors.Is(err, registry.ErrNotExist) {
			p.problem(`%s\%s: %v`, place, name, err)
		}
		return strings.TrimSpace(value)
	}
	host.URL, host.Account, host.Version = text("ApplianceUrl"), text("Account"), text("Version")
	host.CertFile, host.Certificate = text("CertFile"), text("SslCertificate")
	return host
}

// credential is CREDENTIALW, of wincred.h.
type credential struct {
	flags, kind     uint32
	target, comment *uint16
	lastWritten     windows.Filetime
	blobSize        uint32
	blob            *byte
	persist         uint32
	attributeCount  uint32
	attributes      uintptr
	alias, user     *uint16
}

const genericCredential = 1

// systemConjurLogins returns the generic credentials of the account that this
// process runs as.
func systemConjurLogins(p *profile) (entries []storedLogin, place string) {
	place = "the Credential Manager of the account that runs this program"
	api := windows.NewLazySystemDLL("advapi32.dll")
	var count uint32
	var list **credential
	ok, _, err := api.NewProc("CredEnumerateW").Call(0, 0, uintptr(unsafe.Pointer(&count)),
		uintptr(unsafe.Pointer(&list)))
	if ok == 0 {
		if !errors.Is(err, windows.ERROR_NOT_FOUND) && !errors.Is(err, windows.ERROR_NO_SUCH_LOGON_SESSION) {
			p.problem("%s: %v", place, err)
		}
		return nil, place
	}
	defer api.NewProc("CredFree").Call(uintptr(unsafe.Pointer(list))) //nolint:errcheck // CredFree has no result.
	for _, c := range unsafe.Slice(list, count) {
		key, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewDecoder().
			Bytes(unsafe.Slice(c.blob, c.blobSize))
		if c.kind == genericCredential && err == nil {
			entries = append(entries, storedLogin{
				target: windows.UTF16PtrToString(c.target),
				login:  windows.UTF16PtrToString(c.user),
				key:    strings.TrimRight(string(key), "\x00"),
			})
		}
	}
	return entries, place
}
