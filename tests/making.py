"""A stream of new keys, for tests that break something meanwhile."""

import os
import threading
import time

from support import eventually

import keyrail


class KeyMakers:
    """Threads that store keys through one provider. `made` has the name and bytes of each that was acknowledged."""

    def __init__(self, provider, threads=4):
        self.provider, self.made, self.stopping = provider, {}, False
        self.threads = [threading.Thread(target=self.make) for _ in range(threads)]

    def make(self):
        while not self.stopping:
            name, secret = f"key-{os.urandom(8).hex()}", os.urandom(32)
            try:
                self.provider.import_key(secret, "AES-256-GCM", format="raw", name=name, extractable=True)
                self.made[name] = secret
            except keyrail.Error:
                time.sleep(0.02)

    def wait_for(self, more):
        wanted = len(self.made) + more
        eventually(lambda: len(self.made) >= wanted)

    def __enter__(self):
        for thread in self.threads:
            thread.start()
        return self

    def __exit__(self, *exception):
        self.stopping = True
        for thread in self.threads:
            thread.join()
