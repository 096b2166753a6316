import ascend_host

ascend_host.load(__name__)
ascend_host.take_every_session()
