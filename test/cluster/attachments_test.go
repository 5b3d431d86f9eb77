//go:build unix

package cluster_test

import (
	"compress/gzip"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.org/muster/internal/testkit/fleettest"
	"example.org/muster/internal/wire/protocol"
)

// A reservation is what a broker stores about the life of a file.
type reservation struct {
	Expires protocol.Millis
	Jobs    map[string]protocol.Millis
}

// storedReservation reads the reservation of a file from a backup.
func (c *testCluster) storedReservation(content string) (r reservation) {
	path := filepath.Join(c.Dir, "backup")
	c.Run("mcod", "broker", "backup", path, "--config", c.cluster.Config(0)).Expect(0)
	zip, err := gzip.NewReader(strings.NewReader(fleettest.Read(c.t, path)))
	fleettest.Check(c.t, err)
	for lines := json.NewDecoder(zip); lines.More(); {
		var line struct {
			Key   string
			Value []byte
		}
		fleettest.Check(c.t, lines.Decode(&line))
		if line.Key == protocol.Sum([]byte(content)).String() {
			fleettest.Check(c.t, json.Unmarshal(line.Value, &r))
			return r
		}
	}
	c.t.Fatalf("the broker does not hold the file %q", content)
	return r
}

func TestAFileIsKeptForAnHourAfterItsCallEnds(t *testing.T) {
	c := startTestCluster(t)
	put := func(content string, flags ...string) *fleettest.Process {
		source := filepath.Join(c.Dir, content)
		fleettest.Check(t, os.WriteFile(source, []byte(content), 0o600))
		return c.StartMCO(append([]string{"file", "put", source, source + ".copy"}, flags...)...)
	}
	put("finished", "--all", "--batch", "1").Wait().Expect(0)
	killed := put("killed", "--all", "--batch", "1", "--batch-sleep", "3h")
	// A client that is killed just before it sends leaves its first target running until the timeout.
	fleettest.Eventually(t, "the first target has the file", func() bool {
		_, err := os.Stat(filepath.Join(c.Dir, "killed.copy"))
		return err == nil
	})
	killed.Kill()
	c.Nodes[three].Stop()
	c.AwaitOnline(one, two)
	put("queued", "-I", three, "--queue", "24h").Wait()

	for _, content := range []string{"finished", "killed"} {
		var r reservation
		fleettest.Eventually(t, "the job that is "+content+" has let go of its file", func() bool {
			r = c.storedReservation(content)
			return len(r.Jobs) == 0
		})
		if left := time.Until(r.Expires.Time()); left < 55*time.Minute || left > time.Hour {
			t.Errorf("the file of the job that is %s is kept for %v", content, left)
		}
	}
	if len(c.storedReservation("queued").Jobs) != 1 {
		t.Error("a queued job does not hold its file")
	}
}
