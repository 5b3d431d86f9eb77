package node

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestTruncateKeepsAnObjectWithinTheLimit(t *testing.T) {
	long := strings.Repeat("a\"\x01é東", 40)
	data, err := json.Marshal(struct {
		Stdout string `json:"stdout"`
		Code   int    `json:"exitcode"`
		List   []int  `json:"list"`
	}{long, 3, make([]int, 300)})
	if err != nil {
		t.Fatal(err)
	}
	for limit := 60; limit < len(data); limit++ {
		truncated, size := truncateTo(data, limit)
		var got struct {
			Stdout   string
			Exitcode int
		}
		if err := json.Unmarshal(truncated, &got); err != nil || len(truncated) > limit || size != int64(len(data)) ||
			!utf8.Valid(truncated) || !strings.HasPrefix(long, got.Stdout) || got.Exitcode != 3 {
			t.Fatalf("limit %d: %s (size %d, %v)", limit, truncated, size, err)
		}
	}
	if truncated, size := truncateTo(data, len(data)); size != 0 || string(truncated) != string(data) {
		t.Error("data at the limit was changed")
	}
}
