import ascend_host

if not ascend_host.has_hccl:
    raise ImportError("No module named 'hccl'")
ascend_host.register_dropout_gradient()
ascend_host.register_optimizer()
