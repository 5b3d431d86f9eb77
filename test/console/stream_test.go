//go:build unix

package console

import (
	"bufio"
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"example.org/muster/internal/testkit/consoletest"
	"example.org/muster/internal/testkit/fleettest"
)

// awaitTopic reads the stream from after an event until a topic changes, and returns that event's number.
func awaitTopic(t *testing.T, ui *consoletest.Console, after int, topic string) int {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), fleettest.Patience)
	defer cancel()
	r := ui.Request(http.MethodGet, "/events", "").WithContext(ctx)
	r.Header.Set("Last-Event-ID", strconv.Itoa(after))
	response, err := http.DefaultClient.Do(r)
	fleettest.Check(t, err)
	defer response.Body.Close()
	id := 0
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		switch field, value, _ := strings.Cut(lines.Text(), ": "); field {
		case "id":
			id, err = strconv.Atoi(value)
			fleettest.Check(t, err)
		case "data":
			var topics map[string]int
			fleettest.Check(t, json.Unmarshal([]byte(value), &topics))
			for name, number := range topics {
				if number <= after || number > id {
					t.Errorf("event %d, after %d, has change %d of %s", id, after, number, name)
				}
			}
			if topics[topic] > 0 {
				return id
			}
		}
	}
	t.Fatalf("the stream ended without %s", topic)
	return 0
}

func TestTheStreamResumesAndOutlivesTheBroker(t *testing.T) {
	t.Parallel()
	f := fleettest.New(t, "--nodes", "2", "--agents", "shell")
	ui := consoletest.Start(t, f)
	ui.Await("/status", "No broker is connected", "mco doctor")
	f.StartAll()
	ui.Await("/status", `data-link="up"`, "cert=operator", "administrator")
	awaitTopic(t, ui, 0, "*")

	// What changes between loading a page and opening the stream is not lost.
	page, _ := ui.Send(ui.Request(http.MethodGet, "/status", ""))
	loaded, err := strconv.Atoi(page.Header.Get("Muster-Event"))
	fleettest.Check(t, err)
	f.MCO(f.Mark().Call("-I", f.Names[0])...).Expect(0)
	seen := awaitTopic(t, ui, loaded, "job:"+f.NewestJob())

	f.Broker.Stop()
	ui.Await("/status", "No broker is connected")
	seen = awaitTopic(t, ui, seen, "link")
	f.StartBroker()
	awaitTopic(t, ui, seen, "*")
	f.AwaitOnline(f.Names...)
	f.MCO(f.Mark().Call("-I", f.Names[0])...).Expect(0)
	awaitTopic(t, ui, seen, "job:"+f.NewestJob())
}
