# These targets build releases and install Muster. The Makefile includes this file.

VERSION   := $(shell sed -n 's/^const Release = "\(.*\)"/\1/p' internal/base/version/version.go)
PLATFORMS ?= linux-amd64 linux-arm64 darwin-amd64 darwin-arm64 windows-amd64
# The packages name this maintainer. A site that builds its own packages sets it.
MAINTAINER ?= Muster <muster@example.org>

SHARE    := bin/share
STAGE    := bin/stage
RUBY_LIB := internal/legacy/rubyclient/lib
ARCHIVES := $(PLATFORMS:%=archive-%)
PACKAGES := $(patsubst linux-%,packages-%,$(filter linux-%,$(PLATFORMS)))

.PHONY: dist install share empty-dist guest-debs puppet-module $(ARCHIVES) $(PACKAGES)

# share writes the manual pages, completions, playbook schema and Ruby library, laid out as under /usr/share.
share: build
	rm -rf $(SHARE)
	mkdir -p $(addprefix $(SHARE)/,man/man1 bash-completion/completions zsh/site-functions fish/vendor_completions.d muster/schemas)
	$(GO) run ./packaging/manpages $(SHARE)/man/man1
	gzip -9n $(SHARE)/man/man1/*.1
	set -e; for program in mco mcod; do \
		bin/$$program completion bash >$(SHARE)/bash-completion/completions/$$program; \
		bin/$$program completion zsh >$(SHARE)/zsh/site-functions/_$$program; \
		bin/$$program completion fish >$(SHARE)/fish/vendor_completions.d/$$program.fish; \
	done
	bin/mco playbook schema >$(SHARE)/muster/schemas/playbook.schema.json
	cp -R $(RUBY_LIB) $(SHARE)/muster/ruby
	chmod -R u=rwX,go=rX $(SHARE)

install: share
	install -d "$(DESTDIR)$(PREFIX)/bin" "$(DESTDIR)$(PREFIX)/lib/systemd/system" "$(DESTDIR)$(PREFIX)/lib/sysusers.d"
	install -m 755 bin/mco bin/mcod "$(DESTDIR)$(PREFIX)/bin"
	install -m 644 packaging/systemd/muster.sysusers "$(DESTDIR)$(PREFIX)/lib/sysusers.d/muster.conf"
	set -e; for unit in mcod.service muster-broker.service; do \
		sed 's|/usr/bin/mcod|"$(PREFIX)/bin/mcod"|' packaging/systemd/$$unit >bin/$$unit; \
		install -m 644 bin/$$unit "$(DESTDIR)$(PREFIX)/lib/systemd/system"; \
	done
	set -e; for dir in $$(cd $(SHARE) && find * -type f | sed 's|/[^/]*$$||' | sort -u); do \
		install -d "$(DESTDIR)$(PREFIX)/share/$$dir"; \
		install -m 644 $$(find $(SHARE)/$$dir -maxdepth 1 -type f) "$(DESTDIR)$(PREFIX)/share/$$dir"; \
	done

dist: $(ARCHIVES) $(PACKAGES) puppet-module
	cd dist && sha256sum muster* >SHA256SUMS

empty-dist:
	rm -rf dist $(STAGE)
	mkdir -p dist

$(ARCHIVES): NAME = muster-$(VERSION)-$*
$(ARCHIVES): archive-%: share empty-dist
	GOOS=$(word 1,$(subst -, ,$*)) GOARCH=$(word 2,$(subst -, ,$*)) \
		$(GO) build -ldflags '$(LDFLAGS)' -o $(STAGE)/$(NAME)/ ./cmd/mco ./cmd/mcod
	cp -R LICENSE docs $(wildcard README.md) $(STAGE)/$(NAME)
	$(if $(filter windows-%,$*),mkdir -p $(STAGE)/$(NAME)/share/muster && cp -R $(RUBY_LIB) $(STAGE)/$(NAME)/share/muster/ruby,cp -R $(SHARE) $(STAGE)/$(NAME))
	$(if $(filter linux-%,$*),cp -R packaging/systemd packaging/muster.logrotate $(STAGE)/$(NAME))
	chmod -R u=rwX,go=rX $(STAGE)/$(NAME)
	cd $(STAGE) && $(if $(filter windows-%,$*),zip -qr ../../dist/$(NAME).zip,tar --owner=0 --group=0 -czf ../../dist/$(NAME).tar.gz) $(NAME)

# puppet-module builds the archive that "puppet module install" takes, which is named AUTHOR-MODULE-VERSION.
puppet-module: NAME = muster-muster-$(VERSION)
puppet-module: empty-dist
	mkdir -p $(STAGE)
	cp -R packaging/puppet $(STAGE)/$(NAME)
	cp LICENSE $(STAGE)/$(NAME)
	chmod -R u=rwX,go=rX $(STAGE)/$(NAME)
	tar --owner=0 --group=0 --format=ustar -C $(STAGE) -czf dist/$(NAME).tar.gz $(NAME)

bin/nfpm: tools/nfpm/go.mod
	cd tools/nfpm && $(GO) build -o ../../$@ github.com/goreleaser/nfpm/v2/cmd/nfpm

$(PACKAGES): packages-%: archive-linux-% bin/nfpm
	set -e; for package in packaging/nfpm/*.yaml; do for format in deb rpm; do \
		VERSION=$(VERSION) ARCH=$* MAINTAINER='$(MAINTAINER)' FROM=$(STAGE)/muster-$(VERSION)-linux-$* \
			bin/nfpm package --config $$package --packager $$format --target dist; \
	done; done

# guest-debs builds the two packages that test/guest and test/puppet install.
guest-debs: share bin/nfpm
	GOOS=linux GOARCH=amd64 $(GO) build -ldflags '$(LDFLAGS)' -o bin/guest/ ./cmd/mco ./cmd/mcod
	set -e; for package in client daemon; do \
		VERSION=$(VERSION) ARCH=amd64 MAINTAINER='$(MAINTAINER)' FROM=bin/guest \
			bin/nfpm package --config packaging/nfpm/$$package.yaml --target bin/guest/muster-$$package.deb; \
	done
