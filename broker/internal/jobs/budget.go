package jobs

// A budget bounds the frames that wait to be stored.
type budget struct {
	left   int
	byNode map[string]int
}

func newBudget(size int) budget { return budget{size, map[string]int{}} }

func (b *budget) take(identity string, size int) bool {
	if size > b.left || b.byNode[identity] > maxHeldByNode {
		return false
	}
	b.left -= size
	b.byNode[identity] += max(size, minFrame)
	return true
}

func (b *budget) give(identity string, size int) {
	b.left += size
	if b.byNode[identity] -= max(size, minFrame); b.byNode[identity] == 0 {
		delete(b.byNode, identity)
	}
}
