module MCollective
  module Agent
    class Neighbour < RPC::Agent
      activate_when do
        require "shellwords"
        true
      end

      def startup_hook
        $neighbour_started = true
      end
    end
  end
end
