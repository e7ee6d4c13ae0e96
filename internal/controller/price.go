package controller

func (p *pass) reportPrice() {}
