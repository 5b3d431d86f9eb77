package jobs

// A budget limits the memory of frames that wait to be stored, in total and for
// each node.
type budget struct {
	left   int
	byNode map[string]int
}

func newBudget(size int) budget { return budget{size, map[string]int{}} }

func (b *budget) reserve(identity string, size int) bool {
	if size > b.left || b.byNode[identity] > maxBufferedPerNode {
		return false
	}
	b.left -= size
	b.byNode[identity] += max(size, minFrameCost)
	return true
}

func (b *budget) release(identity string, size int) {
	b.left += size
	b.byNode[identity] -= max(size, minFrameCost)
	if b.byNode[identity] == 0 {
		delete(b.byNode, identity)
	}
}
