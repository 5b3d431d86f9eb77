package migrate

import (
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
)

// maxWildcards limits the patterns that one regular expression may become.
const maxWildcards = 64

// wildcardsOf returns the wildcard patterns that match exactly the certificate names in which a
// regular expression of Choria's finds a match. It fails if there are none, or too many.
func wildcardsOf(expression string) (patterns []string, ok bool) {
	if len(expression) > 2 && strings.HasPrefix(expression, "/") && strings.HasSuffix(expression, "/") {
		expression = strings.Trim(expression, "/")
	}
	tree, err := syntax.Parse(expression, syntax.Perl)
	if err != nil || expression == "" {
		return nil, false
	}
	for _, pattern := range expand(tree.Simplify()) {
		pattern, anchored := strings.CutPrefix(pattern, "^")
		if !anchored && !strings.HasPrefix(pattern, "*") {
			pattern = "*" + pattern
		}
		pattern, anchored = strings.CutSuffix(pattern, "$")
		if !anchored && !strings.HasSuffix(pattern, "*") {
			pattern += "*"
		}
		if pattern == "" || strings.ContainsAny(pattern, "^$") {
			return nil, false
		}
		patterns = append(patterns, pattern)
	}
	return patterns, len(patterns) > 0
}

// expand returns one pattern for each alternative of an expression, with its anchors as ^ and $.
// It returns nil for an expression that wildcards cannot express.
func expand(re *syntax.Regexp) (patterns []string) {
	switch re.Op {
	case syntax.OpEmptyMatch:
		return []string{""}
	case syntax.OpBeginText:
		return []string{"^"}
	case syntax.OpEndText:
		return []string{"$"}
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return []string{"?"}
	case syntax.OpLiteral:
		if re.Flags&syntax.FoldCase == 0 && !strings.ContainsFunc(string(re.Rune), isNotInNames) {
			return []string{string(re.Rune)}
		}
	case syntax.OpCharClass:
		return expandClass(re.Rune)
	case syntax.OpCapture:
		return expand(re.Sub[0])
	case syntax.OpStar, syntax.OpPlus:
		if slices.Equal(expand(re.Sub[0]), []string{"?"}) {
			return []string{map[syntax.Op]string{syntax.OpStar: "*", syntax.OpPlus: "?*"}[re.Op]}
		}
	case syntax.OpQuest:
		if present := expand(re.Sub[0]); present != nil {
			return append(present, "")
		}
	case syntax.OpAlternate, syntax.OpConcat:
		return expandSequence(re)
	}
	return nil
}

func expandSequence(re *syntax.Regexp) []string {
	patterns := expand(re.Sub[0])
	for _, sub := range re.Sub[1:] {
		next := expand(sub)
		if patterns == nil || next == nil {
			return nil
		}
		if re.Op == syntax.OpAlternate {
			patterns = append(patterns, next...)
		} else {
			patterns = joinEach(patterns, next)
		}
		if len(patterns) > maxWildcards {
			return nil
		}
	}
	return patterns
}

func joinEach(heads, tails []string) (joined []string) {
	for _, head := range heads {
		for _, tail := range tails {
			joined = append(joined, head+tail)
		}
	}
	return joined
}

// expandClass lists the characters of a class, which is given as the two ends of each range.
func expandClass(ranges []rune) (characters []string) {
	for ends := range slices.Chunk(ranges, 2) {
		for r := ends[0]; r <= ends[1]; r++ {
			if isNotInNames(r) {
				return nil
			}
			characters = append(characters, string(r))
		}
	}
	return characters
}

func isNotInNames(r rune) bool {
	return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_.-", r)
}
