// Runs ovh/kmip-go, the library under OpenBao's seal, against a server: main ADDRESS BUNDLE.
// Any failure is a panic.
package main

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
	"slices"

	"github.com/ovh/kmip-go"
	"github.com/ovh/kmip-go/kmipclient"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(ok bool, what string) {
	if !ok {
		panic(what)
	}
}

func keepKey(client *kmipclient.Client, name string) string {
	usage := kmip.CryptographicUsageEncrypt | kmip.CryptographicUsageDecrypt
	id := client.Create().AES(256, usage).WithName(name).MustExec().UniqueIdentifier
	client.Activate(id).MustExec()
	check(slices.Equal(client.Locate().WithName(name).MustExec().UniqueIdentifier, []string{id}), "Locate")
	check(len(must(client.Get(id).MustExec().SymmetricKey())) == 32, "Get")
	client.AddAttribute(id, "x-origin", "go").MustExec()
	names := client.GetAttributeList(id).MustExec().AttributeName
	check(slices.Contains(names, "x-origin"), "GetAttributeList")
	check(len(client.GetAttributes(id).MustExec().Attribute) >= len(names), "GetAttributes")
	return id
}

func seal(client *kmipclient.Client, id string) {
	gcm := kmip.CryptographicParameters{
		CryptographicAlgorithm: kmip.CryptographicAlgorithmAES,
		BlockCipherMode:        kmip.BlockCipherModeGCM,
		IVLength:               12,
		TagLength:              16,
	}
	iv, text := make([]byte, 12), []byte("root key")
	must(rand.Read(iv))
	sealed := client.Encrypt(id).WithCryptographicParameters(gcm).WithIvCounterNonce(iv).Data(text).MustExec()
	opened := client.Decrypt(id).WithCryptographicParameters(gcm).WithIvCounterNonce(iv).
		WithAuthTag(sealed.AuthenticatedEncryptionTag).Data(sealed.Data).MustExec()
	check(bytes.Equal(opened.Data, text), "Decrypt")
}

func sign(client *kmipclient.Client) {
	pair := client.CreateKeyPair().
		ECDSA(kmip.RecommendedCurveP_256, kmip.CryptographicUsageSign, kmip.CryptographicUsageVerify).MustExec()
	client.Activate(pair.PrivateKeyUniqueIdentifier).MustExec()
	scheme := kmip.CryptographicParameters{DigitalSignatureAlgorithm: kmip.DigitalSignatureAlgorithmECDSAWithSHA256}
	text := []byte("text")
	signed := client.Sign(pair.PrivateKeyUniqueIdentifier).WithCryptographicParameters(scheme).Data(text).MustExec()
	public := must(client.Get(pair.PublicKeyUniqueIdentifier).MustExec().EcdsaPublicKey())
	digest := sha256.Sum256(text)
	check(ecdsa.VerifyASN1(public, digest[:], signed.SignatureData), "Sign")
}

func main() {
	address, bundle := os.Args[1], os.Args[2]
	for _, version := range []kmip.ProtocolVersion{kmip.V1_0, kmip.V1_1, kmip.V1_2, kmip.V1_3, kmip.V1_4} {
		client := must(kmipclient.Dial(address, kmipclient.WithKmipVersions(version),
			kmipclient.WithRootCAFile(bundle+"/ca.pem"),
			kmipclient.WithClientCertFiles(bundle+"/cert.pem", bundle+"/key.pem")))
		name := fmt.Sprintf("1.%d", client.Version().ProtocolVersionMinor)
		id := keepKey(client, name)
		if version.ProtocolVersionMinor >= 2 {
			seal(client, id)
			sign(client)
		}
		check(client.Rekey(id).MustExec().UniqueIdentifier != id, "ReKey")
		client.Revoke(id).MustExec()
		client.Destroy(id).MustExec()
		fmt.Println(name)
	}
}
