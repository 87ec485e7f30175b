"""Makes a new MongoDB server a replica set, and adds its first user. Arguments: port and password."""

import sys
import time

from pymongo import MongoClient  # type: ignore[import-not-found]

port, password = sys.argv[1:]
address = f"127.0.0.1:{port}"
admin = MongoClient(address, directConnection=True, serverSelectionTimeoutMS=300_000).admin
members = [{"_id": 0, "host": address}]
admin.command(
    "replSetInitiate", {"_id": "tests", "members": members, "writeConcernMajorityJournalDefault": False}
)
while not admin.command("hello")["isWritablePrimary"]:
    time.sleep(0.1)
admin.command("createUser", "tester", pwd=password, roles=["root"])
print("The user tester exists.")
