# MCollective calls safe_load in a form that Ruby 3.1 dropped.
require "yaml"
YAML.singleton_class.prepend(Module.new do
  def safe_load(text, classes = nil, **options)
    classes ? super(text, :permitted_classes => classes) : super(text, **options)
  end
end)

# Its `run` expects systemu to add a method to an exit status, which is now frozen.
class Process::Status
  def thread
    Thread.new {}
  end
end
