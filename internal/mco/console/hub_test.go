package console

import (
	"strconv"
	"testing"
)

func TestTheHubLosesNoChangeWhenItForgetsTopics(t *testing.T) {
	h := newHub()
	h.publish(topicNodes)
	for i := range 2 * maxTopics {
		h.publish(topicJob(strconv.Itoa(i)))
	}
	if topics, _, _ := h.since(0); len(topics) > maxTopics || topics[topicAll] == 0 {
		t.Errorf("an old reader gets %d topics, and %d for all", len(topics), topics[topicAll])
	}
	seen := h.latest()
	h.publish(topicJobs)
	if topics, _, _ := h.since(seen); len(topics) != 1 || topics[topicJobs] != seen+1 {
		t.Errorf("a current reader gets %v", topics)
	}
}
