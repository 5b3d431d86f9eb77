package console

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"example.org/muster/client"
	"example.org/muster/internal/base/printable"
	"example.org/muster/internal/mco/console/fleet"
	"example.org/muster/internal/trust"
)

// A card shows attentionShown items, and its dialog attentionListed.
const attentionShown, attentionListed = 3, 500

// An attentionCheck is one kind of thing that can need attention.
type attentionCheck struct {
	Name, Title, Icon, Topics string
	// Tone is the class of a card that has items, and Clear the text of one that has none.
	Tone, Clear string
	// Link is the page that lists all the items. Without one, a dialog does.
	Link string

	read func(*request, *client.Client) (attentionCard, error)
}

func (o *overview) attentionChecks() []attentionCheck {
	return []attentionCheck{{
		Name: "down", Title: "Nodes down", Icon: "down", Topics: topicNodes, Tone: "down",
		Clear: "No node is down.", Link: "/nodes?state=down", read: o.readDownNodes,
	}, {
		Name: "failed", Title: "Failed in 24 h", Icon: "failed", Topics: "jobs failures clock", Tone: "failed",
		Clear: "No job has failed.", Link: "/history?since=24h&outcome=" + failedOutcomes, read: o.readFailedJobs,
	}, {
		Name: "proposals", Title: "Waiting for me", Icon: "approvals", Topics: topicProposals, Tone: "info",
		Clear: "No proposal is waiting.", Link: "/approvals", read: readWaitingProposals,
	}, {
		Name: "bundle", Title: "Behind on bundle", Icon: "bundle", Topics: "bundles clock", Tone: "warning",
		Clear: "No node is behind.", read: o.readNodesBehind,
	}, {
		Name: "certificates", Title: "Certificates", Icon: "key", Topics: "certificates clock", Tone: "warning",
		Clear: "None is about to expire.", read: o.readExpiring,
	}}
}

// An attentionCard is the result of a check.
type attentionCard struct {
	attentionCheck
	Count int
	// HasMore is true if there are more than Count.
	HasMore bool
	Items   []attentionItem
	// Unknown says why the check could not be made. IsError is true if it should have been possible.
	Unknown string
	IsError bool
	// Advice is shown with the whole list.
	Advice string
}

type attentionItem struct {
	Label, Link, Note string
	At                time.Time
}

func (c *attentionCard) add(item attentionItem) {
	c.Count++
	if len(c.Items) < attentionListed {
		c.Items = append(c.Items, item)
	}
}

// Shown returns the items that fit on the card.
func (c attentionCard) Shown() []attentionItem { return c.Items[:min(len(c.Items), attentionShown)] }

func (o *overview) showAttention(r *request) (view, error) {
	checks := o.attentionChecks()
	i := slices.IndexFunc(checks, func(c attentionCheck) bool { return c.Name == r.PathValue("check") })
	if i < 0 {
		return view{}, notFound("The overview has no such card.")
	}
	c, err := o.fleet()
	if err != nil {
		return view{}, err
	}
	card, err := checks[i].read(r, c)
	if isLost(err) {
		return view{}, err
	}
	if p := explain(err); p != nil {
		card = attentionCard{Unknown: p.Title + ".", IsError: p.Kind != "unsupported"}
		if card.IsError {
			card.Unknown += " " + p.Message
		}
	}
	card.attentionCheck = checks[i]
	if r.FormValue("all") != "" {
		return view{Template: "attention-dialog", Data: card}, nil
	}
	return view{Template: "attention", Data: card}, nil
}

func nodeAddress(identity string) string { return "/nodes/" + url.PathEscape(identity) }

func (o *overview) readDownNodes(r *request, _ *client.Client) (card attentionCard, err error) {
	snapshot, err := o.snapshot(r)
	if err != nil {
		return card, err
	}
	if snapshot.Source == fleet.Broadcast {
		return card, client.ErrStockServer
	}
	var down []*client.Node
	for i := range snapshot.Nodes {
		if !snapshot.Nodes[i].Connected {
			down = append(down, &snapshot.Nodes[i])
		}
	}
	slices.SortStableFunc(down, func(a, b *client.Node) int { return b.Since.Compare(a.Since) })
	for _, n := range down {
		card.add(attentionItem{Label: n.Identity, Link: nodeAddress(n.Identity), At: n.Since})
	}
	return card, nil
}

func (o *overview) readFailedJobs(r *request, c *client.Client) (attentionCard, error) {
	return o.failures.get(func() (attentionCard, error) { return searchFailedJobs(r, c) })
}

func searchFailedJobs(r *request, c *client.Client) (card attentionCard, err error) {
	search, _, err := parseSearch(url.Values{"since": {"24h"}, "outcome": {failedOutcomes}}, time.Now())
	if err != nil {
		return card, err
	}
	page, err := c.History(r.Context(), client.HistoryQuery{Search: search, Limit: historyPageSize, FoldPolls: true})
	card.HasMore = page.Next != ""
	for _, e := range page.Entries {
		card.add(attentionItem{Label: e.Agent + " " + e.Action, Link: "/jobs/" + url.PathEscape(e.ID), At: e.Started})
	}
	return card, err
}

func readWaitingProposals(r *request, c *client.Client) (card attentionCard, err error) {
	const most = 50
	waiting, err := c.Proposals(r.Context(), client.ProposalQuery{Waiting: true, Limit: most + 1})
	card.HasMore = len(waiting) > most
	for _, p := range waiting[:min(len(waiting), most)] {
		card.add(attentionItem{Label: summariseProposal(p).Action, Link: "/approvals/" + p.ID, At: p.Created})
	}
	return card, err
}

func (o *overview) readNodesBehind(r *request, c *client.Client) (attentionCard, error) {
	if !c.KeepsJobs() {
		return attentionCard{}, client.ErrStockServer
	}
	return o.behind.get(func() (attentionCard, error) {
		card := attentionCard{Advice: "mco bundle status shows which bundle each node has."}
		status, err := c.BundleStatus(r.Context(), client.Selection{Online: new(false)})
		if errors.Is(err, client.ErrNoTargets) {
			return card, nil
		}
		for _, n := range status.Behind() {
			note := fmt.Sprintf("has %d, not %d: %.200s", n.Serial, n.Due, printable.Line(n.Reason))
			card.add(attentionItem{Label: n.Identity, Link: nodeAddress(n.Identity), Note: note})
		}
		return card, err
	})
}

func (o *overview) readExpiring(r *request, c *client.Client) (attentionCard, error) {
	return o.certificates.get(func() (attentionCard, error) {
		denied := attentionCard{Unknown: "Only administrators may list them, on a broker that enrols nodes."}
		// The broker logs a warning for each question of another caller.
		role, err := c.Role(r.Context())
		if err != nil || role != client.Administrator {
			return denied, err
		}
		certificates, err := c.Certificates(r.Context())
		if client.IsForbidden(err) {
			return denied, nil
		}
		return expiringCard(certificates, time.Now()), err
	})
}

// expiringCard lists the certificates that have expired or soon will, the earliest first. A node renews
// its own, which may last for less than the warning period, so it counts only once it has expired.
func expiringCard(certificates []client.Certificate, now time.Time) attentionCard {
	card := attentionCard{Advice: "mco cert issue renews an operator. A node whose certificate has expired joins again. " +
		"mco cert revoke removes a name from this list."}
	certificates = slices.DeleteFunc(certificates, func(c client.Certificate) bool {
		left := c.Expires.Sub(now)
		return c.Revoked || c.Expires.IsZero() || left > trust.ExpiryWarning || c.Kind == "node" && left > 0
	})
	slices.SortFunc(certificates, func(a, b client.Certificate) int {
		return cmp.Or(a.Expires.Compare(b.Expires), cmp.Compare(a.Name, b.Name))
	})
	for _, c := range certificates {
		item := attentionItem{Label: c.Name, At: c.Expires, Note: c.Kind + ", expires"}
		if c.Expires.Before(now) {
			item.Note = c.Kind + ", expired"
		}
		if c.Kind == "node" {
			item.Link = nodeAddress(c.Name)
		}
		card.add(item)
	}
	return card
}
