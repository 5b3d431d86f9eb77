package client

import (
	"strings"
	"testing"

	"example.org/muster/internal/wire/transport"
)

func TestAJobOfAnExpiredCertificateIsNotRetried(t *testing.T) {
	j := &Job{stored: &transport.Job{CallerExpired: true}}
	if _, err := j.Retry(t.Context()); err == nil || !strings.Contains(err.Error(), "has expired") {
		t.Errorf("got %v", err)
	}
}
