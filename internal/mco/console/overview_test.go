package console

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	_ "time/tzdata"

	"example.org/muster/client"
	"example.org/muster/internal/wire/protocol"
)

func TestCostlyAnswerRestsAndThenAnnouncesItsChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		announced := make(chan bool, 10)
		a := costlyAnswer[int]{again: func() { announced <- true }}
		reads := 0
		expect := func(when string, want, announcements int) {
			t.Helper()
			synctest.Wait()
			got, _ := a.get(func() (int, error) {
				time.Sleep(100 * time.Millisecond)
				reads++
				return reads, nil
			})
			if got != want || len(announced) != announcements {
				t.Fatalf("%s: answer %d after %d announcements, want %d after %d", when, got, len(announced), want, announcements)
			}
		}
		if _, err := a.get(func() (int, error) { return 0, errors.New("busy") }); err == nil {
			t.Fatal("the failure was lost")
		}
		expect("after a failure", 1, 0)
		a.outdate()
		expect("while it rests", 1, 0)
		time.Sleep(time.Second)
		expect("after its rest", 2, 1)
		time.Sleep(5 * time.Second)
		expect("without a change", 2, 1)
		time.Sleep(clockTick)
		expect("at the clock's next tick", 3, 1)
	})
}

func TestActivityBarsFollowTheLocalClock(t *testing.T) {
	now := time.Date(2026, 3, 17, 1, 10, 0, 0, time.FixedZone("", 5*3600+45*60))
	want := []string{"03-17 00:12", "03-16 01:30", "03-10 04:00", "02-16 00:00"}
	for i, span := range activityRanges() {
		if got := span.start(now).Format("01-02 15:04"); got != want[i] {
			t.Errorf("%s starts at %s, want %s", span.Name, got, want[i])
		}
	}
}

func TestDailyBarsKeepTheirDatesWhenTheClocksChange(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	span := activityRanges()[3]
	counted := client.Activity{Periods: make([]protocol.ActivityCount, span.periods)}
	now := time.Date(2026, 4, 10, 12, 0, 0, 0, berlin)
	for i, bar := range newActivityChart(span, span.start(now), counted).Bars {
		if want := now.AddDate(0, 0, i+1-span.periods).Format("Mon Jan 2,"); !strings.HasPrefix(bar.Title, want) {
			t.Errorf("the bar of %s has the title %q", want, bar.Title)
		}
	}
}

func TestWhichCertificatesNeedAttention(t *testing.T) {
	now := time.Now()
	in := func(days int) time.Time { return now.AddDate(0, 0, days) }
	card := expiringCard([]client.Certificate{
		{Kind: "caller", Name: "soon", Expires: in(29)}, {Kind: "caller", Name: "later", Expires: in(31)},
		{Kind: "caller", Name: "revoked", Expires: in(-1), Revoked: true}, {Kind: "caller", Name: "unseen"},
		{Kind: "node", Name: "renewing", Expires: in(3)}, {Kind: "node", Name: "expired", Expires: in(-1)},
	}, now)
	var names []string
	for _, item := range card.Items {
		names = append(names, item.Label)
	}
	if !slices.Equal(names, []string{"expired", "soon"}) {
		t.Errorf("the card has %v", names)
	}
}

func TestEveryProposedNodeIsOnSomePage(t *testing.T) {
	var nodes []string
	for i := range 1001 {
		nodes = append(nodes, fmt.Sprint("n", i))
	}
	p := &client.Proposal{Calls: []client.ProposedCall{{Nodes: nodes}, {Nodes: nodes}}}
	var seen []string
	for next := "/approvals/x"; next != ""; {
		address, err := url.Parse(next)
		if err != nil {
			t.Fatal(err)
		}
		steps := proposedSteps(p, address)
		if steps[0].Pager.Page != 1 {
			t.Fatalf("%s turned the page of the other call", next)
		}
		seen, next = append(seen, steps[1].Shown...), steps[1].Pager.Next
	}
	if !slices.Equal(seen, nodes) {
		t.Errorf("the pages have %d nodes of %d", len(seen), len(nodes))
	}
}
