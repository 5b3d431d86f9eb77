module MCollective
  module Agent
    class Shy < RPC::Agent
      WORD = "no"

      activate_when do
        Log.warn("this host has no tape drive")
        false
      end
    end
  end
end
