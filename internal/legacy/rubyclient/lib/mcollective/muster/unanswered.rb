module MCollective
  module Muster
    # Unanswered holds the nodes whose latest call got no reply. MCollective's API gives a script no
    # result for such a node, so a script that never asks about them would pass for a success. It exits
    # with 2 instead of 0.
    #
    # A node that missed a change stays here until it answers that same action.
    module Unanswered
      # change names the action that the node missed, or is nil if any answer will do.
      Entry = Struct.new(:pid, :change)

      @nodes = {} # Each node has a list of entries.
      @lock = Mutex.new

      class << self
        # sent is true once a call has gone to any node.
        attr_accessor :sent

        def add(node, change)
          @lock.synchronize { @nodes[node] = @nodes[node].to_a | [Entry.new(Process.pid, change)] }
        end

        # remove notes that the nodes have answered an action, or that the script knows they have not.
        def remove(nodes, action)
          @lock.synchronize do
            nodes.each { |node| @nodes[node]&.reject! { |entry| entry.change.nil? || entry.change == action } }
          end
        end

        # A forked process does not answer for its parent's calls.
        def nodes
          @lock.synchronize { @nodes.select { |_, entries| entries.map(&:pid).include?(Process.pid) }.keys.sort }
        end
      end

      at_exit do
        succeeded = $!.nil? || $!.is_a?(SystemExit) && $!.success?
        if succeeded && !nodes.empty?
          $stderr.puts "#{File.basename($0)}: exit status 2, because there was no reply from #{nodes.join(' ')}"
          exit 2
        end
      end
    end
  end
end
