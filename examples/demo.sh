#!/bin/sh
# What `make demo` runs inside a lab of twelve nodes.
set -eu

show() {
	printf '\n$ %s\n' "$*"
	"$@" </dev/null
}

show mco ping
show mco find -F role=web -F os.family=Debian
show mco rpc rpcutil get_fact fact=os.release.full -F role=db
show mco facts datacenter

printf '\nEach node checks its own policy. This one now refuses inventory:\n'
policy=$MUSTER_LAB/nodes/node2.lab/policies/rpcutil.policy
cp "$policy" "$policy.saved"
{ printf 'deny\t*\tinventory\t*\t*\n'; cat "$policy.saved"; } >"$policy"
status=0
show mco rpc rpcutil inventory -F role=db --display failed || status=$?
printf '$ echo $?\n%s\n' "$status"
mv "$policy.saved" "$policy"
[ "$status" = 2 ]

if [ -t 0 ] && [ -t 1 ]; then
	printf '\nThis shell is in the lab. Try `mco --help`, or `mco ui` for the console in a browser; `exit` ends the lab.\n'
	"${SHELL:-/bin/sh}" || true
fi
