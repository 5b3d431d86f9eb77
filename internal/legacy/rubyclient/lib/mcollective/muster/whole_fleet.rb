# "mco ruby --all SCRIPT" loads this file before the script. Its constant lets calls that have no
# filter change every node.
module MCollective
  module Muster
    WHOLE_FLEET = true
  end
end
