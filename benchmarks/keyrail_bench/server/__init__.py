from keyrail_bench.session import Session


def run(session: Session) -> None:
    pass
