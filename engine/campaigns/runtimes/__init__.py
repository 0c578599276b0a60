"""What a scored scenario runs against. Each runtime becomes an agent of an ordinary campaign."""
