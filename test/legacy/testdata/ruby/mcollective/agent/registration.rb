# Writes down the nodes' announcements.
module MCollective
  module Agent
    class Registration
      def timeout; 10; end
      def meta; {}; end

      def handlemsg(message, _connection)
        File.write(File.join(Config.instance.configdir, "heard-#{message[:senderid]}"), message[:body].inspect)
        nil
      end
    end
  end
end
