module MCollective
  module Validator
    class EvenValidator
      def self.validate(number)
        number.even?
      end
    end
  end
end
