package protocol

import "strings"

// ServerPrefix starts the server name of every Muster broker. Any other NATS
// server has no roster and no store.
const ServerPrefix = "muster-"

const (
	// AllReplies matches every reply, for the broker's job records.
	AllReplies = "muster.reply.*.*.*"
	// NodeEvents carries an [Event] for each node that joins or leaves.
	NodeEvents = "muster.event.node"
	// AllJobEvents matches every caller's JobEvents.
	AllJobEvents = "muster.event.job.*"
	// EventsStored carries an empty message whenever [OpEvents] has more to give.
	EventsStored = "muster.event.stored"
	// Notices carries what the broker tells every node, such as that there is a new
	// revocation list. The broker is not trusted, so a notice must be signed or be
	// only a hint.
	Notices = "muster.notice"
)

// RequestSubject is where one instance of a node listens.
func RequestSubject(t Target) string { return "muster.node." + Token(t.Identity) + "." + t.Instance }

// BroadcastSubject is where a collective's nodes listen for discovery.
func BroadcastSubject(collective string) string { return "muster.all." + Token(collective) }

// ReplySubject is where a node answers a call. The identity "*" subscribes to
// all of them.
func ReplySubject(inbox, id, identity string) string {
	return "muster.reply." + Token(inbox) + "." + id + "." + Token(identity)
}

// ParseReplySubject undoes ReplySubject.
func ParseReplySubject(subject string) (inbox, id, identity string, ok bool) {
	rest, ok := strings.CutPrefix(subject, "muster.reply.")
	inbox, rest, _ = strings.Cut(rest, ".")
	id, identity, _ = strings.Cut(rest, ".")
	inbox, identity = Name(inbox), Name(identity)
	return inbox, id, identity, ok && ValidName(inbox) && ValidID(id) && ValidName(identity)
}

// JobEvents carries an [Event] for each of one caller's jobs.
func JobEvents(owner string) string { return "muster.event.job." + Token(owner) }

// AskSubject is where a peer sends a question to the broker with the given server id.
// The subject includes the sender, and NATS permissions stop a peer from using
// another's name.
func AskSubject(server string, from Peer, op string) string {
	return "muster.ask." + server + "." + string(from.Kind) + "." + Token(from.Name) + "." + op
}

// AllAsks matches every question to one broker.
func AllAsks(server string) string { return "muster.ask." + server + ".*.*.*" }

// ParseAskSubject undoes AskSubject.
func ParseAskSubject(subject string) (from Peer, op string, ok bool) {
	t := strings.Split(subject, ".")
	if len(t) != 6 {
		return from, "", false
	}
	from = Peer{Kind(t[3]), Name(t[4])}
	return from, t[5], ValidName(from.Name)
}

// Inbox is the prefix, dot included, of the subjects on which the broker
// answers a peer. It answers nowhere else, whatever reply subject it is given.
func Inbox(p Peer) string { return "muster.inbox." + string(p.Kind) + "." + Token(p.Name) + "." }

// Permissions returns the subjects that an admitted connection may use.
// Neither list is ever empty, which nats-server would read as "everything".
func (c Claim) Permissions(readsAll bool) (publish, subscribe []string) {
	subscribe = []string{Inbox(c.Peer) + ">"}
	switch c.Kind {
	case KindNode:
		publish = []string{AskSubject("*", c.Peer, "*"), ReplySubject("*", "*", c.Name)}
		subscribe = append(subscribe, RequestSubject(Target{c.Name, c.Instance}), Notices)
		for _, collective := range c.Collectives {
			subscribe = append(subscribe, BroadcastSubject(collective))
		}
	case KindCaller:
		publish = []string{AskSubject("*", c.Peer, "*"), RequestSubject(Target{"*", "*"}), BroadcastSubject("*")}
		subscribe = append(subscribe, ReplySubject(c.Name, "*", "*"), NodeEvents, JobEvents(c.Name), EventsStored)
		if readsAll {
			subscribe = append(subscribe, AllJobEvents)
		}
	default:
		publish = []string{AskSubject("*", c.Peer, "join")}
	}
	return publish, subscribe
}
