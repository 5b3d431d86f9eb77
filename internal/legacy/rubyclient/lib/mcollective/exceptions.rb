module MCollective
  DDLValidationError = Class.new(RuntimeError)
  ValidatorError = Class.new(RuntimeError)
  ClientTimeoutError = Class.new(RuntimeError)
  RPCError = Class.new(StandardError)
  InvalidRPCData = Class.new(RPCError)
  MissingRPCData = Class.new(RPCError)
  RPCAborted = Class.new(RPCError)
  UnknownRPCAction = Class.new(RPCError)
  UnknownRPCError = Class.new(RPCError)

  # Unsupported is raised for a part of MCollective that this library lacks.
  class Unsupported < StandardError
    def initialize(name)
      super("Muster's Ruby client library does not support #{name}; see docs/ruby-clients.md")
    end
  end

  module Muster
    # A module that is extended with Incomplete raises Unsupported for the names that it lacks.
    module Incomplete
      def const_missing(constant)
        raise Unsupported, "#{name}::#{constant}"
      end

      def method_missing(method, *)
        raise Unsupported, "#{is_a?(Module) ? name : self.class.name}.#{method}"
      end

      # This keeps Ruby from trying conversions such as to_ary through method_missing.
      def respond_to_missing?(*)
        false
      end
    end
  end

  extend Muster::Incomplete
end
