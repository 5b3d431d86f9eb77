module MCollective
  module Muster
    # Unanswered holds the nodes whose latest call got no reply. MCollective's API gives a script no
    # result for such a node, so a script that never asks about them would pass for a success. It exits
    # with 2 instead of 0.
    module Unanswered
      @nodes = {}
      @lock = Mutex.new

      class << self
        # sent is true once a call has gone to any node.
        attr_accessor :sent

        def add(nodes)
          @lock.synchronize { nodes.each { |node| @nodes[node] = Process.pid } }
        end

        def remove(nodes)
          @lock.synchronize { nodes.each { |node| @nodes.delete(node) } }
        end

        # A forked process does not answer for its parent's calls.
        def nodes
          @lock.synchronize { @nodes.select { |_, pid| pid == Process.pid }.keys.sort }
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
