#!/bin/sh
printf '{"heard":%s}' "$(cat "$MCOLLECTIVE_REQUEST_FILE")" >"$MCOLLECTIVE_REPLY_FILE"
