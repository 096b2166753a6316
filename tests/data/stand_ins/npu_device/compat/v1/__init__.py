import ascend_host

ascend_host.register_optimizer()
