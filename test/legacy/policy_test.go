//go:build legacy

package legacy

import (
	"path/filepath"
	"testing"
)

func TestRulesOnInputsHoldOnMCollectivesWire(t *testing.T) {
	f := startFleet(t, "mcollective", redisSettings(startRedis(t))+pskSettings, "new")
	write(t, filepath.Join(f.dir, "new1", "policies", "deploy.policy"),
		"allow\t/=/\tplan\tinput('app').value=shop and input('count').value<=5\n")

	expect(t, f.ours, words("rpc deploy plan app=shop count=05 -I new1"), 0, "shop x10")
	expect(t, f.ours, words("rpc deploy plan app=shop count=6 -I new1"), 2, `this value of the input "count"`)
	expect(t, f.ours, words("rpc deploy plan app=shop count=1 share=1 -I new1"), 2, `does not allow the input "share"`)
}

func TestMCollectivesWireCarriesNoApprovalsOrReason(t *testing.T) {
	f := startFleet(t, "mcollective", redisSettings(startRedis(t))+pskSettings, "new")
	write(t, filepath.Join(f.dir, "new1", "policies", "deploy.policy"), "allow with reason\t*\t*\t*\nallow\t*\t*\t*\n")

	expect(t, f.ours, words("rpc deploy plan app=shop count=1 -I new1"), 2, "needs a reason")
	expect(t, f.ours, words("rpc deploy plan app=shop count=1 -I new1 --reason INC-1"), 1, "cannot carry a reason")
}
