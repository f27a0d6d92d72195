"""Money is held in escrow from the award to the release."""

from dataclasses import dataclass, field

from errors import Refusal

# The states from which each state may be reached.
REACHED_FROM = {
    "awarded": ["posted"],
    "delivered": ["awarded"],
    "released": ["delivered"],
}

balances = dict.fromkeys(("buyer", "thorough", "fast", "reseller", "wholesaler"), 0.0)


@dataclass
class Escrow:
    payer: str
    payee: str = ""
    amount: float = 0
    state: str = "posted"
    sub_escrows: list["Escrow"] = field(default_factory=list)

    def move_to(self, state: str) -> None:
        if self.state not in REACHED_FROM[state]:
            raise Refusal(409, f"an escrow that is {self.state} cannot be {state}")
        self.state = state

    def award(self, payee: str, amount: float) -> None:
        self.move_to("awarded")
        self.payee = payee
        self.amount = amount
        balances[self.payer] -= amount

    def subcontract(self, supplier: str, amount: float) -> None:
        """The payee buys from a supplier, who is paid when the payee is."""
        sub_escrow = Escrow(payer=self.payee)
        sub_escrow.award(supplier, amount)
        self.sub_escrows.append(sub_escrow)

    def deliver(self) -> None:
        self.move_to("delivered")
        for sub_escrow in self.sub_escrows:
            sub_escrow.deliver()

    def release(self) -> None:
        self.move_to("released")
        balances[self.payee] += self.amount
        for sub_escrow in self.sub_escrows:
            sub_escrow.release()
