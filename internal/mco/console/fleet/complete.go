package fleet

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"example.org/muster/client"
	"example.org/muster/facts"
	"example.org/muster/filter"
)

const (
	maxSuggestions = 12
	// sampleSize is how many nodes are read for the names of facts. Reading all would move every
	// fact of the fleet.
	sampleSize = 64
	// maxWords limits the names of facts, and those of classes, that are kept.
	maxWords = 20000
	// wordsMaxAge is how long those names are reused.
	wordsMaxAge = 5 * time.Minute
)

// A Suggestion is one way to complete a query.
type Suggestion struct {
	// Label is what is shown, and Kind what it is: fact, value, class, agent, node, keyword or flag.
	Label string `json:"label"`
	Kind  string `json:"kind"`
	// Nodes is how many nodes have a value.
	Nodes int `json:"nodes,omitempty"`
	// Text replaces the query's text before the cursor.
	Text string `json:"text"`
}

// A completion collects the suggestions for the word before the cursor.
type completion struct {
	// kept is the text before the word.
	kept, word string
	// starting has the suggestions that start with the word, and containing the rest.
	starting, containing []Suggestion
}

func (c *completion) offer(s Suggestion) {
	s.Text = c.kept + s.Text
	at := strings.Index(strings.ToLower(s.Label), strings.ToLower(c.word))
	if at == 0 && len(c.starting) < maxSuggestions {
		c.starting = append(c.starting, s)
	} else if at > 0 && len(c.containing) < maxSuggestions {
		c.containing = append(c.containing, s)
	}
}

func (c *completion) offerAll(kind string, labels []string, text func(string) string) {
	for _, label := range labels {
		c.offer(Suggestion{Label: label, Kind: kind, Text: text(label)})
	}
}

func (c *completion) best() []Suggestion {
	all := slices.Concat(c.starting, c.containing)
	return all[:min(len(all), maxSuggestions)]
}

// Complete suggests how the text before the cursor could go on. It asks no node for facts, so a
// caller who may not read the roster's is offered those that nodes have already given.
func (v *View) Complete(ctx context.Context, before string) ([]Suggestion, error) {
	r, err := v.currentRoster(ctx)
	if err != nil {
		return nil, err
	}
	items := splitItems(before)
	last := items[len(items)-1]
	flag, typed := shortFlag(last.flag), before[last.start:]
	start := wordStart(typed)
	c := &completion{kept: before[:last.start+start], word: strings.TrimLeft(typed[start:], `'"`)}
	earlier := strings.TrimSpace(typed[:start])
	spaced := func(text string) string { return text + " " }
	switch {
	case last.start > 0 && typed == "":
		c.kept, c.word = strings.TrimSuffix(before, last.flag), last.flag
		for _, label := range []string{"-I node", "-A agent", "-C class", "-F fact"} {
			c.offer(Suggestion{Label: label, Kind: "flag", Text: label[:3]})
		}
	case endsInOperator(earlier):
		err = v.offerValues(ctx, r, c, earlier, flag)
	case earlier != "" && flag == "-S" && !expectsTerm(earlier):
		c.offerAll("keyword", []string{"and", "or"}, spaced)
	case earlier != "" && flag != "-S" && flag != "-W":
	case flag == "-I":
		c.offerAll("node", r.names(), func(name string) string { return flagValue(name) + " " })
	case flag == "-A":
		c.offerAll("agent", v.agents(r), spaced)
	default:
		err = v.offerTerms(ctx, r, c, flag)
	}
	return c.best(), err
}

// wordStart returns the offset of the last word, or of the quote that is still open.
func wordStart(text string) (start int) {
	quoteEnd := 0
	for i, r := range text {
		switch {
		case i < quoteEnd:
		case r == '"' || r == '\'':
			quoteEnd = i + cmp.Or(filter.QuotedLength(text[i:]), len(text))
		case r < unicode.MaxASCII && (unicode.IsSpace(r) || strings.ContainsRune("()=<>!~", r)):
			start = i + 1
		}
	}
	return start
}

func expectsTerm(earlier string) bool {
	word := earlier[wordStart(earlier):]
	return word == "and" || word == "or" || word == "not" || strings.HasSuffix(earlier, "(") || strings.HasSuffix(earlier, "!")
}

// offerTerms offers what can start a term.
func (v *View) offerTerms(ctx context.Context, r *roster, c *completion, flag string) error {
	if flag != "-C" {
		names, err := v.FactNames(ctx)
		if err != nil {
			return err
		}
		// A node chooses the names of its facts, and none may add terms or flags to a query.
		names = slices.DeleteFunc(names, func(name string) bool {
			return factTerm(name) == "" || flag == "-F" && !isPlain(strings.ReplaceAll(name, "/", "_"))
		})
		c.offerAll("fact", names, func(name string) string {
			if flag == "-F" {
				return name + "="
			}
			return factTerm(name) + "="
		})
	}
	if flag != "-F" {
		classes, err := v.words(ctx, r, "classes", v.readClasses, addClasses)
		if err != nil {
			return err
		}
		c.offerAll("class", classes, func(class string) string { return flagValue(class) + " " })
	}
	if flag == "-S" && strings.TrimSpace(c.kept) == "" && c.word != "" {
		c.offerAll("agent", v.agents(r), func(agent string) string { return AgentQuery(agent) + " " })
		c.offerAll("node", r.names(), func(name string) string { return NodeQuery(name) + " " })
	}
	return nil
}

// offerValues offers the values of the fact that is named before the operator.
func (v *View) offerValues(ctx context.Context, r *roster, c *completion, earlier, flag string) error {
	path := strings.TrimRight(earlier, "=<>!~ ")
	path = path[wordStart(path):]
	_, cached := v.columns.get(path, v.stamp(false))
	if !isPlain(path) || r.source != Roster && !cached {
		return nil
	}
	s, err := v.Snapshot(ctx, path)
	if err != nil {
		return err
	}
	for _, count := range s.Count(path).Values {
		text := valueTerm(count.Value)
		// The value of -F loses its quotes and backslashes, as in a shell.
		if flag == "-F" && !strings.HasPrefix(text, "/") && (isPattern(count.Value) || strings.Contains(text, `\`)) {
			text = "/^" + patternFor(count.Value) + "$/"
		}
		c.offer(Suggestion{Label: count.Value, Kind: "value", Nodes: count.Nodes, Text: text + " "})
	}
	return nil
}

func isPattern(text string) bool { return strings.HasPrefix(text, "/") && strings.HasSuffix(text, "/") }

func (v *View) agents(r *roster) []string {
	agents := wordSet{}
	for _, n := range r.nodes {
		agents.add(n.Agents...)
	}
	for _, e := range v.details.all() {
		agents.add(e.value.Agents...)
	}
	return agents.sorted()
}

// FactNames returns the dotted paths of the facts of a sample of nodes, of the nodes that were
// looked at, and of the columns in use. It asks no node.
func (v *View) FactNames(ctx context.Context) ([]string, error) {
	r, err := v.currentRoster(ctx)
	if err != nil {
		return nil, err
	}
	names, err := v.words(ctx, r, "facts", v.readSample, addFactNames)
	for _, e := range v.columns.all() {
		i, found := slices.BinarySearch(names, e.key)
		if !found && e.value.hasValue() {
			names = slices.Insert(names, i, e.key)
		}
	}
	return names, err
}

func (c *column) hasValue() bool {
	for _, value := range c.values {
		if value.Kind() != facts.Null {
			return true
		}
	}
	return false
}

type wordSet map[string]bool

func (s wordSet) add(words ...string) {
	for _, word := range words {
		if !s[word] && len(s) < maxWords && len(word) <= maxValueSize {
			s[strings.Clone(word)] = true
		}
	}
}

func (s wordSet) sorted() []string { return slices.Sorted(maps.Keys(s)) }

func addClasses(s wordSet, n client.InventoryNode) { s.add(n.Classes...) }

func addFactNames(s wordSet, n client.InventoryNode) {
	for path := range Leaves(n.Facts) {
		s.add(path)
	}
}

// words returns what add finds in the nodes that read gives, if the roster has them, and in the
// nodes that were looked at.
func (v *View) words(
	ctx context.Context, r *roster, key string,
	read func(context.Context, *roster, func(client.InventoryNode)) error, add func(wordSet, client.InventoryNode),
) ([]string, error) {
	words := wordSet{}
	if r.source == Roster && len(r.nodes) > 0 {
		// Names seldom change, so the entry outlasts changes of the roster, until the period ends.
		key += time.Now().Truncate(wordsMaxAge).String()
		e, err := v.vocabulary.load(key, v.stamp(true), func() ([]string, error) {
			err := read(shared(ctx), r, func(n client.InventoryNode) { add(words, n) })
			return words.sorted(), err
		})
		if err != nil {
			return nil, err
		}
		words.add(e.value...)
	}
	for _, e := range v.details.all() {
		add(words, e.value)
	}
	return words.sorted(), nil
}

func (v *View) readSample(ctx context.Context, r *roster, see func(client.InventoryNode)) error {
	query := client.InventoryQuery{AllFacts: true}
	size := min(sampleSize, len(r.nodes))
	for i := range size {
		query.Nodes = append(query.Nodes, r.nodes[i*len(r.nodes)/size].Identity)
	}
	return v.readEach(ctx, query, see)
}

// readClasses reads the nodes in parts, so that their classes are never all in memory.
func (v *View) readClasses(ctx context.Context, r *roster, see func(client.InventoryNode)) error {
	for names := range slices.Chunk(r.names(), 1000) {
		query := client.InventoryQuery{Selection: client.Selection{Nodes: names}, Classes: true}
		if err := v.readEach(ctx, query, see); err != nil {
			return err
		}
	}
	return nil
}

func (v *View) readEach(ctx context.Context, query client.InventoryQuery, see func(client.InventoryNode)) error {
	nodes, err := v.client.Inventory(ctx, query)
	for _, n := range nodes {
		see(n)
	}
	return err
}
