# MCollective adds this method to Array, and applications use it to print columns.
class Array
  unless method_defined?(:in_groups_of)
    def in_groups_of(size, padding = nil, &block)
      groups = each_slice(size).map { |group| group + [padding] * (size - group.size) }
      return groups unless block

      groups.each_with_index { |group, i| block.arity == 2 ? yield(group, i == groups.size - 1) : yield(group) }
    end
  end
end
